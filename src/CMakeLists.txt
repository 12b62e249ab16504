# The pure core: no clock, I/O, threads or globals.
inspan_library(model)
inspan_library(scheduler USES model)
inspan_library(autoscaler USES model scheduler)
inspan_library(control USES model scheduler autoscaler)

inspan_library(os USES model LINKS archive::crypto)
inspan_library(json USES model LINKS Boost::json)
inspan_library(logs USES model os)
inspan_library(net USES model os LINKS Boost::url archive::nghttp2 archive::ssl)
inspan_library(config USES model os json LINKS archive::yaml-cpp)
inspan_library(flags USES model config)
inspan_library(api USES model os json net)
inspan_library(sheet USES model os config LINKS archive::csv)
inspan_library(fetch USES model os LINKS Boost::url)
inspan_library(catalog USES model os config sheet api fetch LINKS archive::minizip)
inspan_library(ssh USES model os)
inspan_library(backends USES model os ssh)
inspan_library(backends/command USES model json config backends)
inspan_library(backends/lambda USES model os json config fetch backends)
inspan_library(backends/aws USES model os json config fetch backends LINKS archive::pugixml)
inspan_library(kube/api USES model os json config fetch backends)
inspan_library(backends/kubernetes USES model os json config catalog backends kube/api agent/gpus)
inspan_library(bundle USES model os json)
inspan_library(session USES model os)
inspan_library(session/splice USES model os net session)

inspan_library(metrics USES model)

inspan_library(share/api)
inspan_share_library(share USES share/api agent/gpus)

inspan_library(store USES model os json logs bundle LINKS archive::SQLiteCpp)
inspan_library(ledger USES model os control json api store)
inspan_page_library(page)
inspan_library(proxy USES model control os json net api session)
inspan_library(server USES model scheduler autoscaler control os json config flags api net logs metrics store bundle session
  session/splice catalog ssh backends backends/command backends/lambda backends/aws backends/kubernetes fetch ledger page proxy
  LINKS archive::z)
inspan_program(inspan-server server)

inspan_library(agent/cgroups USES model os LINKS archive::bpf)
inspan_library(agent/gpus USES model os)
inspan_library(agent/gpu_helper USES model os json net session share/api agent/gpus)
inspan_library(agent/inside USES model os session bundle)
inspan_library(agent/attempt USES model os json api session share/api agent/cgroups agent/inside)
inspan_library(agent/init USES model os json session agent/inside)
inspan_static_program(inspan-init agent/init)
inspan_library(agent/rsh USES model os session)
inspan_static_program(inspan-rsh agent/rsh)
inspan_library(agent/container USES model os json net bundle share/api agent/attempt agent/cgroups agent/init
  agent/inside)
inspan_library(agent/supervisor USES model os json logs bundle session agent/attempt agent/cgroups agent/container agent/inside)
inspan_program(inspan-supervisor agent/supervisor)
inspan_library(agent/shares USES model os net session share/api agent/gpus)
inspan_library(agent/gpu_watch USES model os json net share/api agent/attempt agent/gpus agent/gpu_helper agent/shares)
inspan_library(agent USES model control os json config flags api net logs metrics bundle session session/splice share/api
  agent/attempt agent/cgroups agent/container agent/gpus agent/gpu_helper agent/gpu_watch agent/shares)
inspan_program(inspan-agent agent)

inspan_library(kube/plugin USES model os json config api share/api LINKS kubelet_services)
inspan_library(kube USES model os json config flags api net kube/api kube/plugin)
inspan_shared_program(inspan-kube kube)

inspan_library(import USES model config)
inspan_library(cli USES model os json config flags api catalog net logs bundle session session/splice ssh import)
inspan_program(inspan cli)
target_link_options(inspan PRIVATE -no-pie)  # relocating it would take a third of its start

inspan_library(simulate USES model scheduler autoscaler control os json config flags sheet catalog cli)
inspan_program(inspan-simulate simulate)

inspan_library(sshd USES model os flags api net session cli LINKS ssh)
inspan_program(inspan-sshd sshd)
