# What is installed beside the program: its unit, completion and manual pages.
option(DLOCK_MAN_PAGES "Make manual pages from the program's help, with help2man" OFF)

configure_file(systemd/dlock.service.in dlock.service @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/dlock.service DESTINATION lib/systemd/system)
install(FILES systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME dlock.conf)
install(FILES systemd/agent.env DESTINATION ${CMAKE_INSTALL_DATADIR}/dlock)
install(FILES completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
        RENAME dlock)

if(DLOCK_MAN_PAGES)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/man-pages.sh)
  add_custom_command(OUTPUT man1/dlock.1 COMMAND ${script} $<TARGET_FILE_DIR:dlock_program> man1
                     DEPENDS dlock_program ${script})
  add_custom_target(man_pages ALL DEPENDS man1/dlock.1)
  install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/man1 TYPE MAN)
endif()
