# find_package(opsmith) defines
#
#   opsmith_add_library(<name> SPECS <spec>...
#                       [TARGET emulator|amd|nvidia] [PREFIX <prefix>] [TUNING <file>])
#
# which adds a shared library that is built only if the specs' gradients verify.

if(CMAKE_VERSION VERSION_LESS 3.21)
  set(opsmith_FOUND FALSE)
  set(opsmith_NOT_FOUND_MESSAGE "opsmith needs CMake 3.21 or later")
  return()
endif()
cmake_policy(VERSION 3.21)

# Sets OPSMITH_PYTHON to the first Python that has opsmith: the one that this file is installed with
# (in <prefix>/lib/python3.x/site-packages, or in a checkout), the project's own, or the one on PATH.
function(_opsmith_find_python package)
  foreach(python IN ITEMS "${package}/../../../../bin/python3" "${package}/../../.venv/bin/python3"
                          ${Python3_EXECUTABLE} ${Python_EXECUTABLE} python3 python)
    unset(path)
    cmake_path(NORMAL_PATH python)
    find_program(path NAMES "${python}" NO_CACHE)
    execute_process(COMMAND "${path}" -P -c "import opsmith.cli" RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
    if(NOT failed)
      set(OPSMITH_PYTHON "${path}" CACHE FILEPATH "A Python that has opsmith installed")
      return()
    endif()
  endforeach()
endfunction()

if(NOT OPSMITH_PYTHON)
  _opsmith_find_python("${CMAKE_CURRENT_LIST_DIR}/..")
endif()
if(NOT OPSMITH_PYTHON)
  set(opsmith_FOUND FALSE)
  set(opsmith_NOT_FOUND_MESSAGE "no Python with opsmith installed was found; set OPSMITH_PYTHON to one")
  return()
endif()

function(opsmith_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "TARGET;PREFIX;TUNING" "SPECS")
  if(NOT arg_SPECS OR arg_UNPARSED_ARGUMENTS OR arg_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR
      "usage: opsmith_add_library(<name> SPECS <spec>... [TARGET <target>] [PREFIX <prefix>] [TUNING <file>])")
  endif()
  if(DEFINED arg_TARGET)
    set(OPSMITH_TARGET "${arg_TARGET}")
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}_opsmith")
  set(opsmith "${OPSMITH_PYTHON}" -P -m opsmith)
  set(generate ${opsmith} generate-for-cmake --out "${folder}")
  foreach(option IN ITEMS PREFIX TUNING)
    if(DEFINED arg_${option})
      string(TOLOWER "--${option}" flag)
      list(APPEND generate ${flag} "${arg_${option}}")
    endif()
  endforeach()
  _opsmith_generate("${folder}" "${generate};--;${arg_SPECS}")

  # This defines the opsmith_* variables that are used below.
  include("${folder}/inputs.cmake")
  if(NOT DEFINED OPSMITH_TARGET)
    set(OPSMITH_TARGET "${opsmith_default_target}" CACHE STRING "emulator, amd or nvidia")
  endif()
  foreach(language IN ITEMS HIP CUDA)
    if(opsmith_${language}_cards AND NOT DEFINED CMAKE_${language}_ARCHITECTURES)
      set(CMAKE_${language}_ARCHITECTURES ${opsmith_${language}_cards})
    endif()
  endforeach()
  set(OPSMITH_LIBRARY ${name})
  add_subdirectory("${folder}/sources" "${folder}/objects")
  if(NOT DEFINED CMAKE_LIBRARY_OUTPUT_DIRECTORY)
    set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  endif()

  set(stamps "")
  foreach(op IN LISTS opsmith_ops)
    list(GET opsmith_files_of_${op} 0 spec)
    list(APPEND stamps "${folder}/${op}.verified")
    add_custom_command(OUTPUT "${folder}/${op}.verified"
      COMMAND ${opsmith} verify "${spec}"
      COMMAND "${CMAKE_COMMAND}" -E touch "${folder}/${op}.verified"
      DEPENDS ${opsmith_files_of_${op}} ${opsmith_generator_files}
      COMMENT "Verifying ${op}"
      VERBATIM)
  endforeach()
  add_custom_target(${name}_verify DEPENDS ${stamps})
  add_dependencies(${name} ${name}_verify)
endfunction()

# A spec decides which files there are to compile, so a change to one makes the build configure again.
# The generator leaves unchanged files alone, and so only the ops that changed are compiled again.
function(_opsmith_generate folder command)
  set(stale TRUE)
  if(EXISTS "${folder}/command.txt" AND EXISTS "${folder}/sources/CMakeLists.txt")
    file(READ "${folder}/command.txt" last_command)
    string(COMPARE NOTEQUAL "${command}" "${last_command}" stale)
    include("${folder}/inputs.cmake")
    foreach(input IN LISTS opsmith_inputs)
      if("${input}" IS_NEWER_THAN "${folder}/command.txt")
        set(stale TRUE)
      endif()
    endforeach()
  endif()

  if(stale)
    message(STATUS "Generating ${folder}/sources")
    # Written first, so that a spec which is saved meanwhile is newer.
    file(WRITE "${folder}/command.next" "${command}")
    file(REMOVE "${folder}/command.txt")
    execute_process(COMMAND ${command} WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}" RESULT_VARIABLE failed)
    if(failed)
      message(FATAL_ERROR "opsmith could not generate the sources with ${OPSMITH_PYTHON}")
    endif()
    file(RENAME "${folder}/command.next" "${folder}/command.txt")
    include("${folder}/inputs.cmake")
  endif()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${opsmith_inputs})
endfunction()
