"""The paper's model: an input-output HMM whose state is factorial, and made of latches.

Read `inference/reference.py` first. The numbers are those of the equations in docs/model.md.

    (1) the likelihood, and its tables    blocks.Block.moves, outputs.TableOutput
    (2) components move independently     blocks.Block.arc_probabilities
    (3) a latch never changes once set    structure.Structure.arcs
    (4) to (6) forward and backward       inference.reference.forward_backward; in inference/simd
                                          for speed, and in inference.log_domain against underflow
    (7) prediction from the inputs        inference.filtering.predict
    (8) Baum-Welch                        inference.expectation.expected_counts (the E-step),
                                          em.baum_welch.maximise (the M-step)
    (9) numbers and covariates            transitions, regression, emissions/, em.regression_em
    (10) many latches, added up           outputs.AdditiveOutput, inference.approximate

A call goes from `arguments` (the user's lists and arrays, checked) through `coding` (a model's own
codes) to `queries`, which asks `inference/`.

A fit goes from `settings` to `training`, which picks one of three learners in `fitting/`:

    one_block      symbols in and out, as in the paper: `em.baum_welch`, inside the `search/`
    regressions    anything else that is exact: a `contest` of starts under `em.regression_em`
    independent    inference="approximate": latches grown by `races/`, then `approximate_em`

A fitted model is told by `estimates`, `summary`, `timeline` and `dense`. One with given parameters
comes from `entering`, and `stored_regressions` is its part of the model file. `logistic`,
`sampling` and `tables` also serve the classifier, whose blocks are these.
"""
