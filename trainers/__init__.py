"""How one configuration is trained and scored on k folds.

Modules here import each other relatively, because exported models carry some of them under
another package name.
"""
