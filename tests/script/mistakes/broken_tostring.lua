error(setmetatable({}, { __tostring = error })) -- fails: __tostring failed
