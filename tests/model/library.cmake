# Makes model_library: the library's own sources, compiled against the seam. A patched file is a
# copy in the build folder, which the include path finds first.

set(source_root "${PROJECT_SOURCE_DIR}/src")
set(copy_root "${CMAKE_CURRENT_BINARY_DIR}/patched")

# Replaces every match of `pattern` in a file below src. A patch that no longer applies fails a
# test, and not everybody's build.
function(patch file pattern replacement)
  get_property(text DIRECTORY PROPERTY "text of ${file}")
  if(NOT text AND EXISTS "${source_root}/${file}")
    file(READ "${source_root}/${file}" text)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${source_root}/${file}")
    set_property(DIRECTORY APPEND PROPERTY patched_files "${file}")
  endif()
  string(REGEX REPLACE "${pattern}" "${replacement}" patched "${text}")
  if(patched STREQUAL text)
    message(WARNING "src/${file} has no match for the model checker's patch of: ${pattern}")
    set_property(DIRECTORY PROPERTY has_stale_patch TRUE)
  endif()
  set_property(DIRECTORY PROPERTY "text of ${file}" "${patched}")
endfunction()

# Gives a tuning constant a value that suits an execution of a few tasks.
function(shrink constant value)
  set(pattern " ${constant} = [0-9]+")
  file(GLOB_RECURSE files RELATIVE "${source_root}" "${source_root}/*pp")
  foreach(file IN LISTS files)
    file(STRINGS "${source_root}/${file}" definition REGEX "constexpr .*${pattern}")
    set(home ${file})
    if(definition)
      break()
    endif()
  endforeach()
  patch(${home} "${pattern}" " ${constant} = ${value}")
endfunction()

function(write_if_changed path text)
  file(WRITE "${path}.new" "${text}")
  file(COPY_FILE "${path}.new" "${path}" ONLY_IF_DIFFERENT)
endfunction()

function(add_model_library)
  get_property(files DIRECTORY PROPERTY patched_files)
  file(GLOB_RECURSE copies RELATIVE "${copy_root}" "${copy_root}/*pp")
  list(REMOVE_ITEM copies ${files})
  foreach(stale IN LISTS copies)
    file(REMOVE "${copy_root}/${stale}")
  endforeach()
  foreach(file IN LISTS files)
    get_property(text DIRECTORY PROPERTY "text of ${file}")
    write_if_changed("${copy_root}/${file}" "#line 1 \"${source_root}/${file}\"\n${text}")
  endforeach()

  get_target_property(sources bulkhead SOURCES)
  list(FILTER sources EXCLUDE REGEX "^platform/|^memory/(depot|pages|pool_trimmer|record_cache|slab)|completion_queue|arena_pool")
  list(TRANSFORM sources REPLACE "(.+)" "#include \"\\1\"\n")
  list(JOIN sources "" includes)
  # It names the copies, so that a new one rebuilds what included the original.
  write_if_changed("${copy_root}/library.cc" "// ${files}\n${includes}")

  add_library(model_library OBJECT "${copy_root}/library.cc")
  set_target_properties(model_library PROPERTIES UNITY_BUILD OFF)
  target_include_directories(model_library PUBLIC
    seam "${copy_root}" . "${source_root}" "${PROJECT_SOURCE_DIR}/include")
  target_include_directories(model_library SYSTEM PRIVATE ${xxHash_INCLUDE_DIR})
  target_compile_features(model_library PUBLIC cxx_std_20)
endfunction()

shrink(busy_spin 0)
shrink(longest_spin 0)
shrink(trial_tasks 1)
shrink(most_idle_looks 1)
shrink(shortest_run 1)
shrink(run_before_lease 1)
shrink(rest_after_recall 0)
shrink(answer_time 0)
shrink(flat_out_gap 2000)
shrink(longest_hold 0)
shrink(first_wait 0)
shrink(attempts 2)

# At so low a rate every task would be timed, and none would take the shortest way.
patch(lane/admission.hpp "context[.]one_in[(]shift" "context.one_in(::bulkhead::model::choose(4) == 3 ? 0 : shift | 31")

# Every lane and every parker starts just below its wrap.
patch(queue/lane_queue.hpp "origin = 0" "origin = ~std::uint64_t{1}")
patch(waiting/parker.hpp "> epoch_" "> epoch_{~0U}")
