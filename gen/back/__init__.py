"""The back end: from the forms of gen.ir to code for kernels. Only gen.back.c writes C.

lower, moves, recurrence   a form's nodes become values, which are closer to what a device does
stages                     a reducing op is cut into stages
uniforms                   what all elements have in common is left to the host
part                       which values each part holds, and in which loops
code                       all of that as one record
"""
