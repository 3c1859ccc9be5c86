"""The model of named indices. It works on arrays, so it can check every element of a long call.

arrays, scans                             arithmetic, folds and scans, with bounds on their errors
nodes, sequences, model                   typed values that depend on indices, and an evaluator
parts, values, products, themes, writer   random specs
calls                                     random arguments
derivable, differences                    specs to derive; gradients against finite differences
compare                                   a call on a device against the model
"""
