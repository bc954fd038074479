local function forever() troupe.spawn(forever):get() end -- fails: coroutines are unfinished
forever()
