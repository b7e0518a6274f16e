# What one cluster runs. `xpkg add` extends the list, `xpkg lock` solves it and `xpkg install` applies it.
name: "NAME"
packages: []
