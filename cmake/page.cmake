# Builds the web page, and has the library of `folder` embed it.
function(inspan_page_library folder)
  find_program(NPM npm REQUIRED)
  set(web ${PROJECT_SOURCE_DIR}/web)
  set(built ${PROJECT_BINARY_DIR}/page)
  add_custom_command(
    OUTPUT ${web}/node_modules/.package-lock.json
    COMMAND ${NPM} ci --silent
    DEPENDS ${web}/package-lock.json
    WORKING_DIRECTORY ${web}
    COMMENT "Installing the web page's packages")
  add_custom_target(web-packages DEPENDS ${web}/node_modules/.package-lock.json)

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${web}/src/*)
  set(files ${built}/app.js ${built}/terminal.js ${built}/app.css ${built}/index.html ${built}/icon.svg)
  add_custom_command(
    OUTPUT ${files}
    COMMAND ${web}/node_modules/.bin/esbuild src/app.tsx src/index.html src/icon.svg --bundle --minify --format=esm
      terminal=src/log/terminal.ts --external:./terminal.js
      --target=es2022,safari16 --loader:.html=copy --loader:.svg=copy --legal-comments=eof --log-level=warning --outdir=${built}
    DEPENDS ${sources} ${web}/tsconfig.json ${web}/node_modules/.package-lock.json
    WORKING_DIRECTORY ${web}
    COMMENT "Bundling the web page")

  inspan_library(${folder})
  string(REPLACE "/" "_" target "inspan_${folder}")
  add_dependencies(${target} web-packages)
  target_compile_definitions(${target} PRIVATE INSPAN_PAGE_FOLDER="${built}")
  # ccache cannot see what the assembler includes.
  set_target_properties(${target} PROPERTIES CXX_COMPILER_LAUNCHER "")
  # A unity build would drop the dependency, and the server would keep the page of its first build.
  set_source_files_properties(${folder}/files.cpp PROPERTIES OBJECT_DEPENDS "${files}" SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()
