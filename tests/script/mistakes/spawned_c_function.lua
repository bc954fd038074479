troupe.spawn(troupe.device, 0) -- fails: the name must be a string
