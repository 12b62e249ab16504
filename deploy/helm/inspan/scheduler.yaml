apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection: {leaderElect: false}
clientConnection: {qps: 500, burst: 1000}
# inspan chooses among all the nodes that are allowed, and not among a sample.
percentageOfNodesToScore: 100
profiles: [{schedulerName: inspan}]
extenders:
  - urlPrefix: http://127.0.0.1:8080
    filterVerb: filter
    bindVerb: bind
    nodeCacheCapable: true
    httpTimeout: 30s
    # nvidia.com/gpu is not ignored, so that a node gets pods only once its device plugin is there.
    managedResources:
      - {name: nvidia.com/gpu}
      - {name: nvidia.com/gpumem, ignoredByScheduler: true}
      - {name: nvidia.com/gpumem-percentage, ignoredByScheduler: true}
      - {name: nvidia.com/gpucores, ignoredByScheduler: true}
      - {name: nvidia.com/priority, ignoredByScheduler: true}
