"""One Baum-Welch update in hmmlearn and in dynamax, on one thread."""

import os
import time

import numpy as np

os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"


def hmmlearn_update(outputs, n_states, n_symbols):
    """A function that runs n updates and returns the seconds they took."""
    from hmmlearn.hmm import CategoricalHMM

    def run(n_updates):
        model = CategoricalHMM(
            n_states,
            n_features=n_symbols,
            n_iter=n_updates,
            tol=-np.inf,
            implementation="scaling",
            random_state=0,
        )
        start = time.perf_counter()
        model.fit(outputs.reshape(-1, 1), [outputs.shape[1]] * len(outputs))
        return time.perf_counter() - start

    return run


def dynamax_update(outputs, n_states, n_symbols):
    """As above, in dynamax's default float32. The update is compiled before it is timed."""
    import jax
    from dynamax.hidden_markov_model import CategoricalHMM

    model = CategoricalHMM(n_states, 1, n_symbols)
    first, properties = model.initialize(jax.random.PRNGKey(0))
    emissions = jax.numpy.asarray(outputs[:, :, None])

    @jax.jit
    def update(parameters, state):
        statistics, _ = jax.vmap(lambda one: model.e_step(parameters, one))(emissions)
        return model.m_step(parameters, properties, statistics, state)

    def run(n_updates):
        parameters, state = first, model.initialize_m_step_state(first, properties)
        start = time.perf_counter()
        for _ in range(n_updates):
            parameters, state = update(parameters, state)
        jax.block_until_ready(parameters)
        return time.perf_counter() - start

    run(2)
    return run
