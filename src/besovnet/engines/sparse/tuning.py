"""The figures that decide how much work a fit gets, and how its warm-up searches.

None of them changes the posterior that a chain targets. The priors are in `defaults.py`.
"""


class Tuning:
    # Tables
    tiny_table = 50  # With fewer rows, a fit without a third of them says little of the whole.
    many_modes = 3  # From this many inputs a table needs more chains, and not longer ones.
    large_table = 2500  # From this many rows chains agree, and single moves grow a network slowly.
    full_sweep_rows = 1024  # With more rows, a sweep makes fewer proposals, so that time grows
    thrift_power = 0.4  # as the rows to the power of 1 less this.
    descent_inputs = 5  # With this many inputs, such a table's networks start from Adam's fit.
    validated_rows = 100_000  # A longer table is huge. Folds and searches use a sample this long,
    # since more rows would slow each move, and would not change which member predicts best.
    chain_cells = 64_000_000  # A chain with this many rows times units needs about 0.6 GB.
    widths = (64, 256, 1024)  # W is the least on a huge table, the usual one, and the greatest.
    rows_per_unit = 8  # W grows with the rows, between the last two of those.

    # Chains and rounds
    chains = 12  # A share of the stack is a whole number of chains. Half as many serve long ones.
    draws = 180  # The ends of a 95% interval then have four draws beyond them.
    folds = (3, 8)  # Each member has this many cross-validation chains, or on a tiny table more.
    held_out_share = 0.3  # A fold holds out at most this share of the rows,
    held_out_rows = 350  # and of a larger table at least this many rows, or half that share.
    stratum = 16  # So many rows of like y are dealt out among the folds together.
    first_round = 12  # In this many sweeps a network finds the large features of most tables.
    most_rounds = 5  # So a fit still takes seconds. Each round doubles the sweeps so far.
    stated_sweeps = 80  # A model that the user states has one round, of this length.
    searching = 0.6  # This share of a round is a search, and its other sweeps are exact.
    records = 4  # A round ends with this many draws. The process's come in mirrored pairs.
    final_warm_up = 0.35  # The kept chains first adapt to all the rows, for this share of a run.
    least_warm_up = 6  # Step sizes and dampings need this many sweeps to adapt.
    terms_with_moves = 12  # More linear terms would slow every move, and get their own blocks.
    proposals = 400  # A block makes this many.
    piece_sweeps = 1000  # A network in pieces gets up to this many proposals, and this pace.

    # Stacking
    worthwhile_gain = 0.01  # A further round should cut the networks' error by this share.
    usual_gain = 0.2  # It gains about this over its sweeps, times the log of 1 / (1 - R²).
    error_weight = 4.0  # The log RMSE counts this much beside the log score: users read means.
    evenness = 4.0  # The prior belief that a member deserves chains is worth this many rows.
    decisive_odds = 10.0  # A Bayes factor must pass this, as fitted settings flatter the process.
    clear_share = 0.7  # With this share, held-out rows agree with such a Bayes factor.
    slight_share = 0.1  # With less, a member that is clearly behind is dropped.
    resamples = 48  # The shares are averaged over these, and take one step fewer to find.

    # The warm-up's search
    block_members = 40  # A move's linear algebra grows with the square of a block's live units.
    growth_penalty = 8.0  # New units first pay this, so that a few take on the large features.
    youth = 0.7  # The penalty has faded after this share of the first search.
    evening = 0.7  # The search evens out the rows' variances by this power.
    sharpening = 3.0  # Precisions are multiplied by this, so that the search gives up on no row,
    rows_per_sharp_unit = 4  # until units are so many that σ and the residuals would vanish.
    acceptance = 0.8  # The damping of a working likelihood and the process's steps aim for this.
    dampings = (0.1, 1000.0)  # Outside this range a block is all but undamped, or does not move.
    memory = 6  # A working likelihood's reference is averaged over this many sweeps.
    fluid_rate = 0.3  # At this rate of inclusion, kinks come and go freely.
    newton_rounds = 40  # Newton's steps end after this many rounds, even if they still gain.

    # A large table's start
    rows_per_edge, most_edges = 12, 4000  # A pruned network of this size is still quick to sample.
    adam_steps, adam_batch = 8000, 256  # They take about as long as the first round.
    adam_rate, adam_memory = 0.02, 10  # The squared gradients are remembered for that squared.

    # Directions
    directions = 4  # Tables seldom vary along more.
    direction_inputs = 1200  # More would make the draws huge.
    direction_rows = 100  # With fewer, no direction can be told from noise.

    # The Gaussian process
    process_rows = 10_000  # Its two Cholesky factors then take 0.8 GB and about 15 seconds.
    site_rounds = 3  # A Gaussian stand-in for any other likelihood is renewed this many times.
    factors = 32  # The products read the most relevant columns. The linear part reads them all.
    search_rows = (400, 900)  # The settings are fitted to this many rows, for a fold and for all,
    search_steps = 36  # in this many steps. The second search goes on from the first, for half.
    search_table = 1500  # On a larger table those rows grow with its root, until they double.
    noise_preference = 0.01  # Each row adds this power of σ² to its prior in the search.
    noise_doubt = 0.1  # The rate of that prior is this share of the networks'.
    least_noise = 0.2  # σ² is at least this share of the variance of a prediction.
    widest_pattern = 6.0  # The log of a row's variance stays this near to the median row's.
    site_step = 0.7  # Full steps of expectation propagation could oscillate.
    farthest_site = 4.0  # A site's response is within this many of f's usual sizes from f.
    waves = 512  # With this many in each part, the sd between the rows is right to about a tenth.
    leapfrogs = 16  # No trajectory of Hamiltonian Monte Carlo takes more steps.
