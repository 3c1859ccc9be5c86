"""From the graph of an op to that of its gradient, which is then cut and lowered as any other.

formula      nodes with Python's operators
slopes       the derivative of each built-in function
marks        `detach` and `grad` clauses in a graph, and which nodes a gradient goes through
shares       parts of a node's gradient, and the branches in which they count
indices      the op's indices and new ones; substitution; scratch memory
totals       sums of shares over indices, which products must survive as products
reverse      the walk from the results to the inputs
reducers     its rules for reducers and folds
ties         terms that come out the same in every step, to be compared with their maximum
scans        and for scans, which run backwards
recurrences  and for recurrences
attention    and for attention, which weighing finds; slicing cuts it up, to go in rounds
windows      an index whose range depends on others, turned into one that does not
gathering    the gradient of an input that is read by subscripts
inputs       all its terms together
frames       the same in an op with a frame
ordering     which writes to scratch memory are needed, and in what order
derive       the whole form
"""
