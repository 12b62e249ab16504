# Each line declares a library: a folder, with those of its subfolders that have no line of their own. A library may
# include only from the libraries after its USES, which must stand above it. Every library but the share library may
# also include from base/types and base/text.

# General-purpose code, which knows nothing of clusters.
inspan_library(base/types)
inspan_library(base/text USES base/types)
inspan_library(base/os LINKS archive::nettle)
inspan_library(base/json LINKS Boost::json)
inspan_library(base/csv USES base/os LINKS archive::csv)
inspan_library(base/net USES base/os LINKS Boost::url archive::nghttp2 archive::ssl)
inspan_library(base/fetch USES base/os LINKS Boost::url)

# The pure core, which has no clock, I/O, threads or globals.
inspan_library(core/model)
inspan_library(core/policy USES core/model)
inspan_library(core/scheduler USES core/model)
inspan_library(core/autoscaler USES core/model core/policy core/scheduler)
inspan_library(core/control USES core/model core/policy core/scheduler core/autoscaler)

# What the agent, the server and the share library all know of GPUs.
inspan_library(gpu/api)
inspan_library(gpu/names)

# What the programs say to each other.
inspan_library(protocol/api USES base/os base/json base/net core/model core/policy)
inspan_library(protocol/agent_sync USES core/model)
inspan_library(protocol/logs USES base/os)
inspan_library(protocol/bundle USES base/os base/json core/model)
inspan_library(protocol/session USES base/os)
inspan_library(protocol/session/splice USES base/os base/net protocol/session)
inspan_library(protocol/metrics USES core/model)
inspan_library(protocol/ssh USES base/os core/model)

# The files that users write.
inspan_library(config/schema USES base/os base/json LINKS archive::yaml-cpp)
inspan_library(config USES base/os core/model config/schema)
inspan_library(config/catalog USES base/os base/csv base/fetch core/model protocol/api LINKS archive::minizip)
inspan_library(config/import USES core/model config/schema config)

# What the command-line programs share.
inspan_library(term/flags USES config/schema)
inspan_library(term USES base/os base/json term/flags)
inspan_library(client USES base/os base/net core/model protocol/api protocol/logs protocol/bundle protocol/session
  protocol/session/splice term)

# The library that is preloaded into a job with a share.
inspan_library(share/api)
inspan_share_library(share USES gpu/api share/api)

# The server.
inspan_library(server/store USES base/os base/json core/model protocol/logs protocol/bundle LINKS archive::SQLiteCpp)
inspan_library(server/accounting USES base/os base/json core/model core/policy protocol/api server/store)
inspan_page_library(server/page)
inspan_library(server/proxy USES base/os base/json base/net core/model core/policy protocol/api protocol/session)
inspan_library(kube/api USES base/os base/json base/fetch config/schema)
inspan_library(server/cloud/backends USES base/os base/json base/fetch core/model gpu/names protocol/ssh
  config/schema config config/catalog kube/api LINKS archive::pugixml)
inspan_library(server USES base/os base/json base/net base/fetch core/model core/policy core/scheduler core/autoscaler
  core/control protocol/api protocol/logs protocol/bundle protocol/session protocol/session/splice protocol/metrics
  protocol/ssh config config/catalog term/flags server/store server/accounting server/page server/proxy
  server/cloud/backends LINKS archive::z)
inspan_program(inspan-server server)

# The agent, and the programs that it starts.
inspan_library(agent/cgroups USES base/os core/model LINKS archive::bpf)
inspan_library(agent/gpus USES base/os core/model gpu/api gpu/names)
inspan_library(agent/gpu_helper USES base/os base/json base/net gpu/api protocol/session agent/gpus)
inspan_library(agent/job_process USES base/os protocol/bundle protocol/session)
inspan_library(agent/attempt USES base/os base/json core/model protocol/api protocol/session share/api agent/cgroups
  agent/job_process)
inspan_library(agent/init USES base/os base/json protocol/bundle protocol/session agent/job_process)
inspan_static_program(inspan-init agent/init)
inspan_library(agent/rsh USES base/os protocol/session)
inspan_static_program(inspan-rsh agent/rsh)
inspan_library(agent/container USES base/os base/json base/net protocol/bundle protocol/session share/api
  agent/cgroups agent/job_process agent/attempt agent/init)
inspan_library(agent/supervisor USES base/os base/json core/model core/policy protocol/logs protocol/bundle
  protocol/session agent/cgroups agent/attempt agent/container agent/init)
inspan_program(inspan-supervisor agent/supervisor)
inspan_library(agent/shares USES base/os base/net core/model protocol/session share/api agent/gpus)
inspan_library(agent/gpu_watch USES base/os base/json core/model share/api agent/gpus agent/gpu_helper agent/attempt
  agent/shares)
inspan_library(agent USES base/os base/json base/net core/model core/policy protocol/api protocol/agent_sync
  protocol/logs protocol/bundle protocol/session protocol/session/splice protocol/metrics config/schema term/flags
  share/api agent/cgroups agent/gpus agent/gpu_helper agent/attempt agent/container agent/shares agent/gpu_watch)
inspan_program(inspan-agent agent)

# The other programs.
inspan_library(kube/plugin USES base/os base/json protocol/api config/schema share/api LINKS kubelet_services)
inspan_library(kube USES base/os base/net protocol/api term/flags kube/api kube/plugin)
inspan_shared_program(inspan-kube kube)
inspan_library(cli USES base/os base/json base/csv base/net core/model protocol/api protocol/bundle protocol/ssh
  config/schema config config/catalog config/import term/flags term client)
inspan_program(inspan cli)
inspan_library(simulate USES base/os base/json base/csv core/model core/scheduler core/autoscaler core/control
  protocol/agent_sync config/schema config config/catalog term/flags term)
inspan_program(inspan-simulate simulate)
inspan_library(sshd USES base/os base/net protocol/api protocol/session term/flags client LINKS ssh)
inspan_program(inspan-sshd sshd)

inspan_assign_sources()
