"""The paper's model, an HMM with an output at every step. docs/model.md finds each equation.

- The model: `structure` (latches and their arcs), `blocks` (the moves), `outputs` and `model`.
  With numbers or covariates: `regression` and `emissions/`.
- A call: `arguments` checks the data, `coding` puts it into a model's codes as `observations`,
  and `queries` answers by way of `inference/`, of which `reference` is the plain form.
- A fit: `training` picks from `fitting/`, which runs Baum-Welch (`em/`) or the `search/`.
- Results: `estimates`, `summary`, `timeline` and `dense`.
"""
