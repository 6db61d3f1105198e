"""The estimators, which fit a pool and certify the member that they draw."""
