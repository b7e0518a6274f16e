# What one cluster runs. `xpkg add` extends the list, `xpkg lock` solves it and `xpkg install` applies it.
# The configuration in this directory can be added once it is built and pushed.
name: "NAME"
packages: []
