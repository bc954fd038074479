# Makes the .deb, and builds and runs the README's example against its files. The system's own
# packages are left alone.

include(${CMAKE_CURRENT_LIST_DIR}/outside.cmake)

run(${CMAKE_CPACK_COMMAND} --config ${BUILD}/CPackConfig.cmake -B ${work})
file(GLOB deb ${work}/troupe_*.deb)

expect_output("libcaf-core" dpkg-deb --field ${deb} Depends)
expect_output("libspdlog" dpkg-deb --field ${deb} Depends)
expect_output("libstdc[+][+]" dpkg-deb --field ${deb} Depends)
expect_output("^libtroupe [0-9]+ troupe" dpkg-deb --info ${deb} shlibs)
expect_output("ldconfig" dpkg-deb --info ${deb} postinst)

run(dpkg-deb --extract ${deb} ${work}/root)
try_project(consumer -DCMAKE_PREFIX_PATH=${work}/root/usr)
if(EXISTS ${BUILD}/bin/troupe-replay)
  expect_output("peak live"
    ${work}/root/usr/bin/troupe-replay ${SOURCE}/examples/traces/resnet50_serve.csv)
  expect_output("^usage: " ${work}/root/usr/bin/snapshot_to_trace.py --help)
endif()
