"""What a model says about sequences: likelihoods, posteriors, paths and predictions."""
