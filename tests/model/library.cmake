# Makes model_library: the library's own sources, compiled against the seam. A patched file is a
# copy in the build folder, which the include path finds first.

set(source_root "${PROJECT_SOURCE_DIR}/src")
set(copy_root "${CMAKE_CURRENT_BINARY_DIR}/patched")

# A patch that no longer applies fails a test, and not everybody's build.
function(report_stale_patch problem)
  message(WARNING "A patch of the model checker is out of date: ${problem}")
  set_property(DIRECTORY PROPERTY has_stale_patch TRUE)
endfunction()

# Replaces every match of `pattern` in a file below src.
function(patch file pattern replacement)
  get_property(text DIRECTORY PROPERTY "text of ${file}")
  if(NOT text AND EXISTS "${source_root}/${file}")
    file(READ "${source_root}/${file}" text)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${source_root}/${file}")
    set_property(DIRECTORY APPEND PROPERTY patched_files "${file}")
  endif()
  string(REGEX REPLACE "${pattern}" "${replacement}" patched "${text}")
  if(patched STREQUAL text)
    report_stale_patch("src/${file} has no match for ${pattern}")
  endif()
  set_property(DIRECTORY PROPERTY "text of ${file}" "${patched}")
endfunction()

# Gives every tuning constant of that name a value that suits an execution of a few tasks.
function(shrink constant value)
  set(pattern " ${constant} = [^;]+")
  file(GLOB_RECURSE files RELATIVE "${source_root}" "${source_root}/*pp")
  set(homes "")
  foreach(file IN LISTS files)
    file(STRINGS "${source_root}/${file}" definition REGEX "constexpr .* ${constant} = ")
    if(definition)
      list(APPEND homes ${file})
    endif()
  endforeach()
  if(NOT homes)
    report_stale_patch("src has no constant ${constant}")
  endif()
  foreach(home IN LISTS homes)
    patch(${home} "${pattern}" " ${constant} = (${value})")
  endforeach()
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
  target_compile_options(model_library PUBLIC -UNDEBUG PRIVATE -O1)
endfunction()

# Spins and back-offs take one look, and the checker decides whether a spin pays.
shrink(longest_spin 0)
shrink(attempts 2)
shrink(most_waits 1)
patch(waiting/spin_policy.hpp "balance_ > 0" "::bulkhead::model::choose(2) == 0")
patch(waiting/spin_policy.hpp "until = time [+] length" "until = time + (length > 0)")

# Two tasks make a burst, unless the checker's clock takes its longest steps.
shrink(tasks_for_burst 2)
shrink(tiny_task "50 * microsecond")
shrink(burst_check_interval "100 * microsecond")
shrink(burst_length "300 * microsecond")

# A scan for expired entries takes several turns.
shrink(entries_per_turn 3)

# The deadlock detector sees every wait.
shrink(first_check 0)

# At so low a rate every task would be timed, and none would take the shortest way.
patch(lane/admit.cpp "context[.]one_in[(]" "\\0::bulkhead::model::choose(4) == 3 ? 0 : 31 | ")

# The hash of a key is the same in each execution, and its set is short.
patch(fair/key_counters.cpp "std::random_device" "std::minstd_rand")
shrink(ways 2)

# Every position and epoch starts just below its wrap.
patch(queue/lane_queue.hpp "origin = 0" "origin = ~std::uint64_t{1}")
patch(locked/locked_queue.hpp "scanned_ = 0" "scanned_ = ~std::uint64_t{1}")
patch(waiting/event_count.hpp "> word_" "> word_{0 - epoch}")
patch(waiting/idle_set.hpp "Atomic<std::uint32_t> word" "\\0{0 - epoch}")
