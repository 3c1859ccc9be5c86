"""The back end: from the forms of gen.ir to code for kernels. Only gen.back.c writes C.

lower, moves, recurrence   a form's nodes become values, which are closer to what a device does
folds                      the loops of the folds that a part runs itself
sites                      a window's reads become fetches
stages                     a reducing op is cut into stages
uniforms                   what all elements have in common is left to the host
part, window               which values each part holds, and in which loops
attention                  the functions of a step that has no parts
code                       all of that as one record
nest                       a form as a whole, with a code for each pass if it has named indices
"""
