"""What R needs of Python: the calls of the R package in r/, and R's fits as lenders.

Nothing here imports rpy2 or reticulate.
"""
