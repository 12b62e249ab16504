// A server of SFTP version 3, which scp, sftp and editors speak. It is built in because an image may have none.
#pragma once

namespace inspan::session {

// Serves SFTP on standard input and output until the input ends. Returns the exit code.
int serve_sftp();

}  // namespace inspan::session
