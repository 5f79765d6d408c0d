include(GNUInstallDirs)

install(TARGETS ringfault)
