// A server of SFTP version 3, which scp, sftp and editors speak, for images that have none.
#pragma once

namespace inspan::session {

// On standard input and output, until the first ends.
int serve_sftp();

}  // namespace inspan::session
