"""The dense engine: gradient MCMC on every parameter of a network, under any prior."""

from besovnet.errors import InputError, marked


class _MissingExtra(InputError, ImportError):
    """A missing optional dependency, which callers can catch as either kind of error."""


try:
    from besovnet.engines.dense.forks import check_not_forked

    check_not_forked()  # This comes first, because importing BlackJAX runs JAX computations.
    from besovnet.engines.dense.defaults import specify
    from besovnet.engines.dense.run import DenseRun as start
except ModuleNotFoundError as error:
    if (error.name or "").partition(".")[0] not in ("jax", "jaxlib", "blackjax", "optax"):
        raise
    remedy = marked('Run pip install ".[dense]" in the source folder, or use {engine="sparse"}.')
    raise _MissingExtra("The dense engine needs JAX, BlackJAX and Optax. " + remedy) from error

__all__ = ["specify", "start"]
