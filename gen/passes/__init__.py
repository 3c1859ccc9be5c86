"""From a form to the work of kernels. An op with named indices is cut into passes.

ranges    how far each index runs, and folds in their plainest shape
cutting   which passes there are, and what goes through scratch memory
aiming    the passes that write at computed places
attending the passes of attention, which come first; attention finds them, placing frames them
schedule  those so far
scanning  which scans a pass runs; affine makes those of recurrences
framing   one pass as if it were an op with a frame
gradient  what a gradient with a frame leaves to the call
nest      all of an op's passes, and what the host must know of them
work      the records that the back end takes
explain   the same in words
"""
