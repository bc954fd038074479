local cpu = troupe.device("cpu")
local = cpu -- fails: <name> expected
