# `cpack` in the build folder makes a Debian package of all that `cmake --install` installs.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The ringfault maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "silent GPU and link faults, injected into data-parallel training")
set(CPACK_PACKAGE_DESCRIPTION
  "Measures what each check catches, how soon, with how many false alarms and\nat what cost, and names the link that slows a job down.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# For find_package(ringfault).
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libfec-dev, libfmt-dev, libgmock-dev, libhdf5-dev, libhwy-dev, \
libtomlplusplus-dev, nlohmann-json3-dev, openmpi-bin, zlib1g-dev")
set(CPACK_STRIP_FILES ON)
include(CPack)
