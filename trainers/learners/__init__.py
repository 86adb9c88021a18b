"""The families of models that a job can search. None imports torch until it trains or loads."""
