# Install rules for a project that has none: its programs and shared libraries, less its tests. One whose only
# programs are examples also ships its static libraries and include/.
#
# The gate `build` names this file in CMAKE_PROJECT_INCLUDE. When you have rules of your own, remove that
# flag, `--component package`, and this file.

function(gates_list_targets folder result)
  get_property(targets DIRECTORY "${folder}" PROPERTY BUILDSYSTEM_TARGETS)
  get_property(children DIRECTORY "${folder}" PROPERTY SUBDIRECTORIES)
  foreach(child IN LISTS children)
    get_property(excluded DIRECTORY "${child}" PROPERTY EXCLUDE_FROM_ALL)
    if(NOT excluded)
      gates_list_targets("${child}" inner)
      list(APPEND targets ${inner})
    endif()
  endforeach()
  set(${result} ${targets} PARENT_SCOPE)
endfunction()

function(gates_install_targets)
  gates_list_targets("${CMAKE_SOURCE_DIR}" targets)
  set(has_tests ${CMAKE_TESTING_ENABLED})
  set(is_application FALSE)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    get_target_property(excluded ${target} EXCLUDE_FROM_ALL)
    get_target_property(folder ${target} SOURCE_DIR)
    file(RELATIVE_PATH folder "${CMAKE_SOURCE_DIR}" "${folder}")
    string(TOLOWER "/${folder}/${target}/" place)
    if(excluded OR place MATCHES "/_deps/")
      continue()
    elseif(has_tests AND place MATCHES "[-_/.](g?tests?|unittests?)[-_/.]")
      message(STATUS "Not shipped, since it is named like a test: ${target}")
      continue()
    elseif(type STREQUAL EXECUTABLE AND NOT place MATCHES "example|sample|bench")
      set(is_application TRUE)
    endif()
    list(APPEND own_${type} ${target})
  endforeach()

  set(shipped ${own_EXECUTABLE} ${own_SHARED_LIBRARY} ${own_MODULE_LIBRARY})
  if(NOT is_application)
    list(APPEND shipped ${own_STATIC_LIBRARY})
    if(IS_DIRECTORY "${CMAKE_SOURCE_DIR}/include")
      install(DIRECTORY "${CMAKE_SOURCE_DIR}/include" DESTINATION . COMPONENT package)
    endif()
  endif()
  if(shipped)
    install(TARGETS ${shipped} COMPONENT package RUNTIME DESTINATION bin COMPONENT package
            LIBRARY DESTINATION lib COMPONENT package ARCHIVE DESTINATION lib COMPONENT package)
  endif()
endfunction()

# Every project() reads this file, and only at the end of the top folder are all targets known.
get_property(gates_is_deferred GLOBAL PROPERTY gates_is_deferred)
if(NOT gates_is_deferred)
  set_property(GLOBAL PROPERTY gates_is_deferred TRUE)
  cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL gates_install_targets)
endif()
