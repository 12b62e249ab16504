// The route that deletes a finished run's logs, files and working folders.
#pragma once

namespace inspan::server {

class Router;

void add_purge_route(Router& router);

}  // namespace inspan::server
