"""The model of named indices. It works on arrays, so it can check every element of a long call.

arrays                  arithmetic and folds on arrays, with bounds on their errors
nodes, model            typed values that depend on indices, and an evaluator
parts, values, writer   random specs
calls                   random arguments
compare                 a call on a device against the model
"""
