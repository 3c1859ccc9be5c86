"""Checks specs against a model of the language that shares no code with gen/.

syntax, numbers, maths, model   the model: a parser, arithmetic, and an evaluator
draws                           random numbers, for both models
writer                          random specs that the model accepts
calls, device, batch            random arguments, their call on a device, and the comparison
"""
