"""One module for each model. `befit.learn.model` says what a model must provide."""
