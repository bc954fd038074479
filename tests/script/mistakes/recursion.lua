local function forever() return 1 + forever() end -- fails: stack overflow
forever()
