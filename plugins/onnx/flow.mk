# Control flow, sequences, and ops whose sizes depend on data.
