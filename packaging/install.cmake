include(GNUInstallDirs)
set(CULVERT_UNIT_DIR lib/systemd/system CACHE STRING "Where systemd units are installed")

install(TARGETS culvert)
install(PROGRAMS systemd/share-config DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/culvert)
install(FILES systemd/culvert.sysusers DESTINATION lib/sysusers.d RENAME culvert.conf)

# The unit names its programs under the prefix, which `cmake --install --prefix` sets as late as this.
install(CODE "
  file(READ \"${PROJECT_SOURCE_DIR}/systemd/culvert.service\" unit)
  string(REPLACE \"/usr/\" \"\${CMAKE_INSTALL_PREFIX}/\" unit \"\${unit}\")
  file(WRITE \"${PROJECT_BINARY_DIR}/culvert.service\" \"\${unit}\")")
install(FILES ${PROJECT_BINARY_DIR}/culvert.service systemd/culvert.socket DESTINATION ${CULVERT_UNIT_DIR})

# The default config is not put in /etc, where a second install would overwrite the user's.
install(FILES packaging/culvert.yaml packaging/prometheus-rules.yml config/culvert.schema.json config/culvert.d.lua
  DESTINATION ${CMAKE_INSTALL_DATADIR}/culvert)
install(FILES packaging/culvert.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME culvert)
install(FILES packaging/man/culvert.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES packaging/man/culvert.yaml.5 DESTINATION ${CMAKE_INSTALL_MANDIR}/man5)
install(DIRECTORY docs/ config/examples TYPE DOC)
