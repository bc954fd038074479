__version__: str  # CMake writes the module, from the version of the project.
