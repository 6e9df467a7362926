"""A measured model of one camera's view under the lights that labd controls, and the patch paper's matching."""
