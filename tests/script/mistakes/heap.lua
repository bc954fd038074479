return string.rep("x", 1 << 30) -- fails: not enough memory
