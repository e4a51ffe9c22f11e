"""hmmlearn and dynamax on one thread. Each function returns functions to be timed.

`outputs` is (sequences, steps): integers for a categorical model, and floats for a Gaussian one.
dynamax works in its default float32, on all sequences at once, and is compiled beforehand.
"""

import os
from functools import partial

import numpy as np

os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"


def hmmlearn_update(outputs, n_states):
    """A function that runs n updates."""

    def run(n_updates):
        return _hmmlearn(outputs, n_states, n_updates).fit(*_end_to_end(outputs))

    return run


def hmmlearn_queries(outputs, n_states):
    model = _hmmlearn(outputs, n_states, 1).fit(*_end_to_end(outputs[:50]))
    methods = {"log_likelihood": "score", "posteriors": "predict_proba", "decode": "decode"}
    return {
        name: partial(getattr(model, own), *_end_to_end(outputs)) for name, own in methods.items()
    }


def dynamax_update(outputs, n_states):
    import jax

    model, emissions = _dynamax(outputs, n_states)
    updates = dynamax_updates(model, model.initialize(jax.random.PRNGKey(0)), emissions)
    return lambda n_updates: [float(next(updates)) for _ in range(n_updates)]


def dynamax_queries(outputs, n_states):
    import jax

    model, emissions = _dynamax(outputs, n_states)
    parameters, _ = model.initialize(jax.random.PRNGKey(0))

    def compiled(method):
        query = jax.jit(jax.vmap(method, (None, 0)))
        jax.block_until_ready(query(parameters, emissions))
        return lambda: jax.block_until_ready(query(parameters, emissions))

    def forecasts(parameters, emissions):
        """Each step's distribution of symbols, or its mean and deviation, given earlier steps."""
        states, emission = model.filter(parameters, emissions).predicted_probs, parameters.emissions
        if outputs.dtype.kind == "i":
            return states @ emission.probs[:, 0]
        mean = states @ emission.means
        spreads = emission.scale_diags.T**2 + (emission.means.T - mean) ** 2
        return mean, jax.numpy.sqrt((states * spreads).sum(axis=1))

    return {
        "log_likelihood": compiled(model.marginal_log_prob),
        "posteriors": compiled(lambda *given: model.smoother(*given).smoothed_probs),
        "decode": compiled(model.most_likely_states),
        "predict_proba": compiled(forecasts),
    }


def dynamax_updates(model, initialised, emissions, inputs=None):
    """An endless iterator that makes one update, and yields the log-likelihood before it."""
    import jax

    first, properties = initialised

    @jax.jit
    def update(parameters, state):
        statistics, scores = jax.vmap(partial(model.e_step, parameters))(emissions, inputs)
        return *model.m_step(parameters, properties, statistics, state), scores.sum()

    def updates(parameters, state):
        while True:
            parameters, state, score = jax.block_until_ready(update(parameters, state))
            yield score

    state = model.initialize_m_step_state(first, properties)
    update(*update(first, state)[:2])  # Compiles, for the first types and the later ones.
    return updates(first, state)


def _hmmlearn(outputs, n_states, n_updates):
    from hmmlearn.hmm import CategoricalHMM, GaussianHMM

    settings = {"n_iter": n_updates, "tol": -np.inf, "implementation": "scaling", "random_state": 0}
    if outputs.dtype.kind == "i":
        return CategoricalHMM(n_states, **settings)
    model = GaussianHMM(n_states, init_params="stc", **settings)  # Its k-means is no update.
    model.means_ = np.linspace(-2, 2, n_states)[:, None]
    return model


def _end_to_end(outputs):
    return outputs.reshape(-1, 1), [outputs.shape[1]] * len(outputs)


def _dynamax(outputs, n_states):
    import jax
    from dynamax.hidden_markov_model import CategoricalHMM, DiagonalGaussianHMM

    emissions = jax.numpy.asarray(outputs[:, :, None])
    if outputs.dtype.kind == "i":
        return CategoricalHMM(n_states, 1, int(outputs.max()) + 1), emissions
    return DiagonalGaussianHMM(n_states, 1), emissions
