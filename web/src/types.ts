// The types of the API's answers. Do not edit: `./dev web-types` generates them from openapi.json.
export type paths = Record<string, never>;
export type webhooks = Record<string, never>;
export interface components {
  schemas: {
    Amounts: {
      cpus: number | null;
      gpus: number | null;
      memory_bytes: number | null;
    };
    AttemptKey: {
      job: number;
      number: number;
      run: number;
    };
    AttemptView: {
      attempt: number;
      cause: string | null;
      failed_job: number | null;
      finished_at: string | null;
      nodes: number;
      reason: string | null;
      started_at: string | null;
      started_with: string | null;
      useful_ms: number;
    };
    Capacity: {
      free: number;
      granted: number;
      held: number;
      overlap: number;
      stranded: number;
      total: number;
      unhealthy: number;
      unmeasured: number;
      unused: number;
      used: number;
    };
    CapacityHours: {
      bill: number;
      cpu_hours: components["schemas"]["Capacity"];
      gpu_hours: components["schemas"]["Capacity"];
      granted_cost: number;
      memory_gb_hours: components["schemas"]["Capacity"];
    };
    CatalogView: {
      as_of: string | null;
      backend: string;
      error: string | null;
      notes: string[];
      offers: number;
      source: string | null;
    };
    ChildCounts: {
      done: number;
      failed: number;
      made: number;
      terminated: number;
    };
    ChunkHashes: {
      hashes: string[];
    };
    CloudFleetView: {
      deleted: boolean;
      failed_machines: number;
      hourly_cost: number;
      idle_duration_ms: number | null;
      machines: number;
      max: number | null;
      min: number;
      name: string;
      suspended: string | null;
    };
    ClusterState: {
      catalogs: components["schemas"]["CatalogView"][];
      failures: components["schemas"]["LaunchFailureView"][];
      fleets: components["schemas"]["CloudFleetView"][];
      granted: components["schemas"]["Amounts"];
      hourly_cost: number;
      launches: components["schemas"]["LaunchView"][];
      nodes: components["schemas"]["NodeView"][];
      pending: components["schemas"]["PendingView"][];
      pending_count: number;
      total: components["schemas"]["Amounts"];
      version: string;
      warnings: string[];
    };
    CpuArch: "x86" | "arm";
    DeviceView: {
      compute_percent: number;
      index: number;
      memory_bytes: number;
      name: string;
      part: number;
      shared: boolean;
      strict: boolean;
      uuid: string;
    };
    Enforcement: {
      cause: string;
      cpu: boolean;
      devices: boolean;
      memory: boolean;
      processes: boolean;
    };
    EnvironmentView: {
      folder: string | null;
      ide: components["schemas"]["Ide"] | null;
      inactivity_duration_ms: number | null;
      keeps_folder: boolean;
      link: string | null;
      ssh: string;
    };
    ErrorKind:
      | "invalid"
      | "too_large"
      | "unauthorized"
      | "forbidden"
      | "not_found"
      | "conflict"
      | "unfit"
      | "would_rent"
      | "no_space"
      | "unavailable"
      | "damaged"
      | "failed";
    Event: {
      actor: string | null;
      id: number;
      kind: string;
      message: string;
      node: string | null;
      project: string | null;
      run: string | null;
      run_id: number | null;
      time: string;
    };
    FilterCount: {
      filter: string;
      from: string;
      removed: number;
    };
    FleetHost: {
      login: components["schemas"]["SshLogin"];
      node: string;
      proxy_jump: components["schemas"]["SshLogin"] | null;
    };
    FleetHosts: {
      hosts: components["schemas"]["FleetHost"][];
    };
    FleetPlan: {
      highest_price: number;
      hourly_price: number;
      is_new: boolean;
      machines: number;
      name: string;
      offers: components["schemas"]["OfferView"][];
      rents: number;
      suspended: boolean;
      types: number;
    };
    ForeignProcess: {
      graphics: boolean;
      memory: number;
      name: string;
      owner: string;
      pid: number;
    };
    GpuGroup: {
      availability: string[];
      backends: string[];
      count: components["schemas"]["MinMax"];
      memory_mib: number | null;
      name: string;
      price: components["schemas"]["MinMax"];
      regions: string[];
      spot: string[];
      vendor: components["schemas"]["GpuVendor"];
    };
    GpuLink: {
      kind: components["schemas"]["LinkKind"];
      nvlinks: number;
      peer: number;
    };
    GpuOverview: {
      busy_percent: number | null;
      index: number;
      memory_bandwidth_percent: number | null;
      memory_bytes: number;
      name: string;
      out_of_service: string | null;
      power_watts: number | null;
      sm_percent: number | null;
      temperature_celsius: number | null;
      tenants: components["schemas"]["TenantOverview"][];
      tensor_percent: number | null;
      throttle: components["schemas"]["Throttle"] | null;
      used_bytes: number | null;
      whole_only: string | null;
    };
    GpuSampleView: {
      index: number;
      memory_bandwidth_percent: number | null;
      memory_bytes: number | null;
      peak_memory_bytes: number | null;
      peak_utilization_percent: number | null;
      power_watts: number | null;
      sm_percent: number | null;
      tensor_percent: number | null;
      throttled_percent: number | null;
      utilization_percent: number | null;
    };
    GpuUsage: {
      busy_percent: number | null;
      granted_hours: number;
      index: number;
      low_sm_cost: number;
      low_sm_hours: number | null;
      node: string;
      sm_percent: number | null;
      unused_cost: number;
      unused_hours: number;
    };
    GpuVendor: "nvidia" | "amd" | "google" | "intel" | "tenstorrent";
    GpuView: {
      device_minor: number | null;
      index: number;
      links: components["schemas"]["GpuLink"][];
      memory_bytes: number;
      mig: components["schemas"]["MigSlice"] | null;
      name: string;
      numa_node: number | null;
      outsiders: components["schemas"]["ForeignProcess"][];
      product: string;
      reserved_bytes: number;
      runs: string[];
      set_aside: string | null;
      unified_memory: boolean;
      uuid: string;
      vendor: components["schemas"]["GpuVendor"];
      waiting_for: string | null;
      whole_only: string | null;
    };
    HolderView: {
      first_end: string | null;
      granted: components["schemas"]["Amounts"];
      names: string[];
      project: string;
      runs: number;
      user: string;
    };
    HoursView: {
      burst: number;
      granted: number;
      requested: number;
      unmeasured: number;
      unused: number;
      used: number | null;
    };
    Ide: "vscode" | "cursor" | "windsurf" | "zed";
    InstanceStage: "requested" | "booting" | "joined" | "deleting";
    JobMetrics: {
      attempt: number;
      devices: components["schemas"]["DeviceView"][];
      granted: components["schemas"]["Amounts"];
      job: number;
      limit: components["schemas"]["Amounts"];
      node: string | null;
      overall: components["schemas"]["SampleView"] | null;
      peak_memory_bytes: number | null;
      samples: components["schemas"]["SampleView"][];
      status: components["schemas"]["Status"];
    };
    JobView: {
      assigned_at: string | null;
      attempts: number;
      devices: components["schemas"]["DeviceView"][];
      exit_code: number | null;
      finished_at: string | null;
      folder: string | null;
      grant_reasons: string[];
      granted: components["schemas"]["Amounts"];
      guaranteed: boolean;
      job: number;
      limit: components["schemas"]["Amounts"];
      node: string | null;
      notices: string[];
      outputs: string | null;
      ports: components["schemas"]["Port"][];
      preparing: string | null;
      price: number | null;
      reason: string | null;
      requested: components["schemas"]["Amounts"];
      save_problem: string | null;
      saved_at: string | null;
      saved_bytes: number | null;
      started_at: string | null;
      status: components["schemas"]["Status"];
      used: components["schemas"]["Amounts"];
    };
    LargestRun: {
      gpu: string;
      gpus_on_each: number;
      nodes: number;
      on_one_node: number;
    };
    LaunchFailureView: {
      backend: string;
      fleet: string;
      instance_type: string;
      message: string;
      region: string;
      retry_at: string | null;
      time: string;
    };
    LaunchView: {
      backend: string;
      fleet: string;
      id: string;
      instance_type: string;
      message: string;
      node: string;
      price: number | null;
      region: string;
      since: string;
      spot: boolean;
      status: components["schemas"]["InstanceStage"];
      zone: string;
    };
    LinkKind: "nvlink" | "pcie_switch" | "pcie_bridge" | "numa_node" | "system";
    Locality: "link" | "node" | "rack";
    Lockout: {
      ended: components["schemas"]["TruncatedRunList"];
      running: components["schemas"]["TruncatedRunList"];
      tokens: components["schemas"]["Token"][];
    };
    LogExtent: {
      complete: boolean;
      gap_reason: string | null;
      gaps: components["schemas"]["LogGap"][];
      size: number;
    };
    LogGap: {
      length: number;
      offset: number;
    };
    LoginLink: {
      url: string;
    };
    LogLine: {
      base64: string | null;
      job: number;
      match: number | null;
      offset: number;
      stream: string;
      text: string;
      time: string;
    };
    LogLines: {
      complete: boolean;
      cursor: string;
      lines: components["schemas"]["LogLine"][];
      more: boolean;
      scanned: number;
      size: number;
      version: number;
    };
    Membership: {
      project: string;
      role: components["schemas"]["Role"];
      user: string;
    };
    MigSlice: {
      card_index: number;
      card_uuid: string;
      compute_instance: number;
      gpu_instance: number;
      profile: string;
      size: number | null;
      start: number | null;
    };
    MinMax: {
      max: number;
      min: number;
    };
    NewToken: {
      expires_at: string | null;
      id: number;
      server: string;
      token: string;
    };
    NodeDisk: {
      free_bytes: number;
      free_inodes: number | null;
      path: string;
      total_bytes: number;
      total_inodes: number | null;
      uses: string[];
    };
    NodeFault: {
      cause: string;
      check: string;
      containers_only: boolean;
    };
    NodeOverview: {
      capacity: components["schemas"]["Capacity"];
      fleet: string;
      gpus: components["schemas"]["GpuOverview"][];
      granted: components["schemas"]["Amounts"];
      idle_duration_ms: number | null;
      leaves_after_ms: number | null;
      name: string;
      price: number | null;
      rack: string | null;
      rented: boolean;
      status: components["schemas"]["NodeStatus"];
      total: components["schemas"]["Amounts"];
    };
    NodeRestoreDiff: {
      connected: boolean;
      jobs: components["schemas"]["UnknownJob"][];
      missing: string[];
      name: string;
      unknown: string[];
    };
    NodeStatus: "running" | "idle" | "draining" | "unknown" | "lost" | "unhealthy";
    NodeView: {
      activity: string[];
      address: string;
      agent_version: string | null;
      available: components["schemas"]["Amounts"];
      blocks: number | null;
      container_engine: string | null;
      disks: components["schemas"]["NodeDisk"][];
      draining: boolean;
      enforced: components["schemas"]["Enforcement"];
      faults: components["schemas"]["NodeFault"][];
      fleet: string;
      gpus: components["schemas"]["GpuView"][];
      idle_duration_ms: number | null;
      labels: {
        [key: string]: string;
      };
      name: string;
      offer: components["schemas"]["OfferView"] | null;
      price: number | null;
      reset: components["schemas"]["ResetProgress"] | null;
      status: components["schemas"]["NodeStatus"];
      total: components["schemas"]["Amounts"];
      unhealthy_since: string | null;
      warnings: string[];
    };
    OfferedDisk: {
      size_mib: number;
    };
    OfferedGpu: {
      memory_mib: number | null;
      name: string;
      part: number;
      vendor: components["schemas"]["GpuVendor"];
    };
    OfferedInstance: {
      name: string;
      resources: components["schemas"]["OfferedResources"];
    };
    OfferedResources: {
      cpu_arch: components["schemas"]["CpuArch"];
      cpus: number;
      description: string;
      disk: components["schemas"]["OfferedDisk"] | null;
      gpus: components["schemas"]["OfferedGpu"][];
      memory_mib: number;
      spot: boolean;
    };
    Offers: {
      catalogs: components["schemas"]["CatalogView"][];
      filters: components["schemas"]["FilterCount"][];
      gpus: components["schemas"]["GpuGroup"][];
      highest_price: number | null;
      offers: components["schemas"]["OfferView"][];
      total_offers: number;
    };
    OfferView: {
      availability: string;
      availability_zones: string[];
      backend: string;
      instance: components["schemas"]["OfferedInstance"];
      node: string | null;
      price: number;
      price_per_gpu: number | null;
      region: string;
    };
    OtherPods: {
      cpus: number;
      memory: number;
    };
    Outputs: {
      bundle: string;
      jobs: number;
      key: components["schemas"]["AttemptKey"];
      size: number;
    };
    Overview: {
      capacity: components["schemas"]["Capacity"];
      hourly_cost: number;
      hourly_rent: number;
      launches: components["schemas"]["LaunchView"][];
      nodes: components["schemas"]["NodeOverview"][];
      pending: components["schemas"]["PendingView"][];
      pending_count: number;
      warnings: string[];
    };
    PendingView: {
      name: string;
      project: string;
      queued_at: string;
      reason: string;
      resources: string;
      run_id: number | null;
      user: string;
    };
    Plan: {
      active_run: string | null;
      evicts: components["schemas"]["Victim"][];
      hourly_price: number | null;
      image: string | null;
      jobs: components["schemas"]["JobView"][];
      max_duration_ms: number | null;
      max_price: number | null;
      may_rent: boolean;
      notices: string[];
      preemptible: boolean;
      priority: number;
      priority_against_others: number;
      project: string;
      rents: components["schemas"]["PlannedLaunch"][];
      runs_in: string;
      unix_user: string;
      update: string | null;
      user: string;
      waits_for: string | null;
      why: components["schemas"]["Why"] | null;
    };
    PlannedLaunch: {
      count: number;
      fleet: string;
      offer: components["schemas"]["OfferView"];
    };
    PodChanges: {
      next: components["schemas"]["PodParams"];
      nodes: {
        [key: string]: components["schemas"]["PodNode"];
      } | null;
      pods: components["schemas"]["PodState"][];
      whole: boolean;
    };
    PodDevice: {
      compute: number;
      memory: number;
      uuid: string;
    };
    PodNode: {
      gpus: number[];
      others: components["schemas"]["OtherPods"] | null;
    };
    PodParams: {
      after: number;
      leader: number;
    };
    PodPhase: "waiting" | "placed" | "prepared" | "leaving" | "stopped" | "ended";
    PodState: {
      attempt: number;
      devices: components["schemas"]["PodDevice"][];
      live: boolean;
      node: string;
      phase: components["schemas"]["PodPhase"];
      project: string;
      reason: string;
      uid: string;
      version: number;
    };
    Port: {
      job: number;
      local: number | null;
    };
    Problem: {
      kind: components["schemas"]["ErrorKind"];
      message: string;
    };
    ProjectPolicyChange: {
      guarantees: string;
      guarantees_before: string;
      is_new: boolean;
      limits: string;
      limits_before: string;
      name: string;
      unknown_users: string[];
    };
    ProjectUsage: {
      granted: components["schemas"]["Amounts"];
      guaranteed: components["schemas"]["Amounts"];
      in_cells: components["schemas"]["Amounts"];
      limit: components["schemas"]["Amounts"];
      name: string;
      requested: components["schemas"]["Amounts"];
      shortfall: string[];
      used: components["schemas"]["Amounts"];
      waiting: components["schemas"]["Amounts"];
    };
    ProjectView: {
      allow_privileged: boolean;
      guarantees: string;
      limits: string;
      members: components["schemas"]["Membership"][];
      mount_prefixes: string[];
      name: string;
      shortfall: string[];
    };
    PurgeResult: {
      elements: number;
      freed_bytes: number;
      id: number;
      name: string;
      next: number | null;
    };
    Reason: {
      kind: string;
      message: string;
    };
    ReplicaView: {
      attempts: number;
      gpus: number;
      group: string;
      in_flight: number;
      name: string;
      node: string | null;
      reason: string | null;
      state: string;
      version: number;
    };
    ResetProgress: {
      gpus: string[];
      id: number;
      mends: string | null;
      message: string;
      pausing: boolean;
      status: components["schemas"]["ResetStatus"];
    };
    ResetStatus: "running" | "done" | "failed";
    Resolution: "adopted" | "left_to_end" | "killed";
    RestoreDiff: {
      machines: string[];
      nodes: components["schemas"]["NodeRestoreDiff"][];
      pending: string[];
      restored_from: string | null;
    };
    Revocation: {
      kept: components["schemas"]["Token"][];
      revoked: components["schemas"]["Token"][];
    };
    Role: "read_only" | "member" | "manager";
    RunMetrics: {
      finished_at: string | null;
      id: number;
      jobs: components["schemas"]["JobMetrics"][];
      reason: string | null;
      run: string;
      status: components["schemas"]["Status"];
    };
    RunRef: {
      name: string;
      project: string;
    };
    RunView: {
      advice: string[];
      array_size: number | null;
      attempts: components["schemas"]["AttemptView"][];
      command: string;
      elements: components["schemas"]["ChildCounts"] | null;
      env: string[];
      env_count: number;
      environment: components["schemas"]["EnvironmentView"] | null;
      evictions: number;
      exit_code: number | null;
      failed_job: number | null;
      finished_at: string | null;
      held_up: boolean;
      id: number;
      image: string | null;
      job_count: number;
      jobs: components["schemas"]["JobView"][];
      latest_element: string | null;
      max_duration_ms: number | null;
      name: string;
      parent: number | null;
      preemptible: boolean;
      priority: number;
      project: string;
      reason: string | null;
      resources: string;
      running_ms: number | null;
      service: components["schemas"]["ServiceView"] | null;
      spares: string[];
      status: components["schemas"]["Status"];
      submitted_at: string;
      type: string;
      useful_ms: number | null;
      user: string;
      version: number;
      warning: string | null;
    };
    SampleView: {
      cpu_percent: number | null;
      gpus: components["schemas"]["GpuSampleView"][];
      memory_bytes: number | null;
      peak_cpu_percent: number | null;
      peak_memory_bytes: number | null;
      span_ms: number;
      time: string;
    };
    SecretView: {
      name: string;
      updated_at: string;
    };
    ServiceView: {
      auth: boolean;
      model: string | null;
      model_url: string | null;
      own_url: string | null;
      ready: number;
      replicas: components["schemas"]["ReplicaView"][];
      setback: string | null;
      settled: boolean;
      traffic: components["schemas"]["TrafficView"];
      url: string | null;
      version: number;
      wanted: number;
    };
    Share: {
      compute: number | null;
      memory: number | null;
      memory_part: number | null;
      strict: boolean;
    };
    SshLogin: {
      hostname: string;
      identity_file: string | null;
      port: number | null;
      user: string | null;
    };
    Status:
      "pending" | "provisioning" | "pulling" | "running" | "unknown" | "terminating" | "done" | "failed" | "terminated";
    TenantOverview: {
      busy_percent: number | null;
      low_sm: boolean;
      memory_bytes: number;
      part: number;
      power_watts: number | null;
      project: string;
      run: string | null;
      run_id: number | null;
      sm_percent: number | null;
      used_bytes: number | null;
      user: string;
    };
    Throttle: "none" | "power" | "thermal" | "hardware";
    Token: {
      created_at: string;
      expires_at: string | null;
      fleet: string | null;
      for_rental: boolean;
      grants_until: string | null;
      id: number;
      kind: components["schemas"]["TokenKind"];
      label: string;
      parent: number | null;
      subject: string;
    };
    TokenKind: "user" | "join" | "node" | "metrics" | "ticket" | "kubernetes";
    TracePage: {
      never_started: number;
      next: number | null;
      runs: components["schemas"]["TraceRow"][];
    };
    TraceRow: {
      duration_ms: number;
      gpu_names: string[];
      gpus: number;
      max_duration_ms: number | null;
      memory_bytes: number | null;
      millicores: number | null;
      name: string;
      nodes: number;
      preemptible: boolean;
      priority: number;
      project: string;
      queued_at: string;
      share: components["schemas"]["Share"] | null;
      user: string;
      within: components["schemas"]["Locality"] | null;
    };
    TrafficView: {
      failures: number;
      in_flight: number;
      median_latency_ms: number | null;
      p99_latency_ms: number | null;
      requests: number;
      requests_per_second: number;
      span_ms: number;
      waiting: number;
    };
    TruncatedRunList: {
      count: number;
      first: components["schemas"]["RunRef"][];
    };
    UnknownJob: {
      attempt: string;
      ended: boolean;
      project: string | null;
      resolution: components["schemas"]["Resolution"];
      run: string | null;
      user: string | null;
    };
    UploadLimits: {
      max_upload: number;
    };
    Usage: {
      projects: components["schemas"]["ProjectUsage"][];
    };
    UsageBy: "project" | "user" | "node" | "fleet" | "run" | "hour" | "day";
    UsageReport: {
      by: components["schemas"]["UsageBy"];
      capacity: components["schemas"]["CapacityHours"];
      others: components["schemas"]["UsageRow"] | null;
      rows: components["schemas"]["UsageRow"][];
      since: string;
      total: components["schemas"]["UsageRow"];
      until: string;
    };
    UsageRow: {
      cost: number;
      cpu_hours: components["schemas"]["HoursView"];
      energy_kwh: number | null;
      energy_measured_gpu_hours: number;
      gpu_hours: components["schemas"]["HoursView"];
      gpus: components["schemas"]["GpuUsage"][];
      job_hours: number;
      low_sm_cost: number;
      low_sm_gpu_hours: number | null;
      memory_gb_hours: components["schemas"]["HoursView"];
      name: string;
      project: string | null;
      run_id: number | null;
      unused_cost: number;
      user: string | null;
    };
    UserView: {
      admin: boolean;
      banner: string | null;
      disabled: boolean;
      name: string;
      projects: components["schemas"]["Membership"][];
      unix_user: string | null;
    };
    Victim: {
      granted: components["schemas"]["Amounts"];
      name: string | null;
      project: string;
      user: string;
    };
    VolumeStatus: "creating" | "ready" | "failed" | "deleting";
    VolumeView: {
      availability_zone: string | null;
      backend: string;
      created_at: string;
      error: string | null;
      name: string;
      node: string | null;
      region: string;
      size_bytes: number | null;
      status: components["schemas"]["VolumeStatus"];
      volume_id: string | null;
    };
    Why: {
      changes: string[];
      estimated_start: string | null;
      guaranteed: boolean;
      holders: components["schemas"]["HolderView"][];
      position: number | null;
      queue_length: number | null;
      reasons: components["schemas"]["Reason"][];
      run: string;
      status: components["schemas"]["Status"];
    };
  };
  responses: never;
  parameters: never;
  requestBodies: never;
  headers: never;
  pathItems: never;
}
export type Amounts = components["schemas"]["Amounts"];
export type AttemptKey = components["schemas"]["AttemptKey"];
export type AttemptView = components["schemas"]["AttemptView"];
export type Capacity = components["schemas"]["Capacity"];
export type CapacityHours = components["schemas"]["CapacityHours"];
export type CatalogView = components["schemas"]["CatalogView"];
export type ChildCounts = components["schemas"]["ChildCounts"];
export type ChunkHashes = components["schemas"]["ChunkHashes"];
export type CloudFleetView = components["schemas"]["CloudFleetView"];
export type ClusterState = components["schemas"]["ClusterState"];
export type CpuArch = components["schemas"]["CpuArch"];
export type DeviceView = components["schemas"]["DeviceView"];
export type Enforcement = components["schemas"]["Enforcement"];
export type EnvironmentView = components["schemas"]["EnvironmentView"];
export type ErrorKind = components["schemas"]["ErrorKind"];
export type Event = components["schemas"]["Event"];
export type FilterCount = components["schemas"]["FilterCount"];
export type FleetHost = components["schemas"]["FleetHost"];
export type FleetHosts = components["schemas"]["FleetHosts"];
export type FleetPlan = components["schemas"]["FleetPlan"];
export type ForeignProcess = components["schemas"]["ForeignProcess"];
export type GpuGroup = components["schemas"]["GpuGroup"];
export type GpuLink = components["schemas"]["GpuLink"];
export type GpuOverview = components["schemas"]["GpuOverview"];
export type GpuSampleView = components["schemas"]["GpuSampleView"];
export type GpuUsage = components["schemas"]["GpuUsage"];
export type GpuVendor = components["schemas"]["GpuVendor"];
export type GpuView = components["schemas"]["GpuView"];
export type HolderView = components["schemas"]["HolderView"];
export type HoursView = components["schemas"]["HoursView"];
export type Ide = components["schemas"]["Ide"];
export type InstanceStage = components["schemas"]["InstanceStage"];
export type JobMetrics = components["schemas"]["JobMetrics"];
export type JobView = components["schemas"]["JobView"];
export type LargestRun = components["schemas"]["LargestRun"];
export type LaunchFailureView = components["schemas"]["LaunchFailureView"];
export type LaunchView = components["schemas"]["LaunchView"];
export type LinkKind = components["schemas"]["LinkKind"];
export type Locality = components["schemas"]["Locality"];
export type Lockout = components["schemas"]["Lockout"];
export type LogExtent = components["schemas"]["LogExtent"];
export type LogGap = components["schemas"]["LogGap"];
export type LoginLink = components["schemas"]["LoginLink"];
export type LogLine = components["schemas"]["LogLine"];
export type LogLines = components["schemas"]["LogLines"];
export type Membership = components["schemas"]["Membership"];
export type MigSlice = components["schemas"]["MigSlice"];
export type MinMax = components["schemas"]["MinMax"];
export type NewToken = components["schemas"]["NewToken"];
export type NodeDisk = components["schemas"]["NodeDisk"];
export type NodeFault = components["schemas"]["NodeFault"];
export type NodeOverview = components["schemas"]["NodeOverview"];
export type NodeRestoreDiff = components["schemas"]["NodeRestoreDiff"];
export type NodeStatus = components["schemas"]["NodeStatus"];
export type NodeView = components["schemas"]["NodeView"];
export type OfferedDisk = components["schemas"]["OfferedDisk"];
export type OfferedGpu = components["schemas"]["OfferedGpu"];
export type OfferedInstance = components["schemas"]["OfferedInstance"];
export type OfferedResources = components["schemas"]["OfferedResources"];
export type Offers = components["schemas"]["Offers"];
export type OfferView = components["schemas"]["OfferView"];
export type OtherPods = components["schemas"]["OtherPods"];
export type Outputs = components["schemas"]["Outputs"];
export type Overview = components["schemas"]["Overview"];
export type PendingView = components["schemas"]["PendingView"];
export type Plan = components["schemas"]["Plan"];
export type PlannedLaunch = components["schemas"]["PlannedLaunch"];
export type PodChanges = components["schemas"]["PodChanges"];
export type PodDevice = components["schemas"]["PodDevice"];
export type PodNode = components["schemas"]["PodNode"];
export type PodParams = components["schemas"]["PodParams"];
export type PodPhase = components["schemas"]["PodPhase"];
export type PodState = components["schemas"]["PodState"];
export type Port = components["schemas"]["Port"];
export type Problem = components["schemas"]["Problem"];
export type ProjectPolicyChange = components["schemas"]["ProjectPolicyChange"];
export type ProjectUsage = components["schemas"]["ProjectUsage"];
export type ProjectView = components["schemas"]["ProjectView"];
export type PurgeResult = components["schemas"]["PurgeResult"];
export type Reason = components["schemas"]["Reason"];
export type ReplicaView = components["schemas"]["ReplicaView"];
export type ResetProgress = components["schemas"]["ResetProgress"];
export type ResetStatus = components["schemas"]["ResetStatus"];
export type Resolution = components["schemas"]["Resolution"];
export type RestoreDiff = components["schemas"]["RestoreDiff"];
export type Revocation = components["schemas"]["Revocation"];
export type Role = components["schemas"]["Role"];
export type RunMetrics = components["schemas"]["RunMetrics"];
export type RunRef = components["schemas"]["RunRef"];
export type RunView = components["schemas"]["RunView"];
export type SampleView = components["schemas"]["SampleView"];
export type SecretView = components["schemas"]["SecretView"];
export type ServiceView = components["schemas"]["ServiceView"];
export type Share = components["schemas"]["Share"];
export type SshLogin = components["schemas"]["SshLogin"];
export type Status = components["schemas"]["Status"];
export type TenantOverview = components["schemas"]["TenantOverview"];
export type Throttle = components["schemas"]["Throttle"];
export type Token = components["schemas"]["Token"];
export type TokenKind = components["schemas"]["TokenKind"];
export type TracePage = components["schemas"]["TracePage"];
export type TraceRow = components["schemas"]["TraceRow"];
export type TrafficView = components["schemas"]["TrafficView"];
export type TruncatedRunList = components["schemas"]["TruncatedRunList"];
export type UnknownJob = components["schemas"]["UnknownJob"];
export type UploadLimits = components["schemas"]["UploadLimits"];
export type Usage = components["schemas"]["Usage"];
export type UsageBy = components["schemas"]["UsageBy"];
export type UsageReport = components["schemas"]["UsageReport"];
export type UsageRow = components["schemas"]["UsageRow"];
export type UserView = components["schemas"]["UserView"];
export type Victim = components["schemas"]["Victim"];
export type VolumeStatus = components["schemas"]["VolumeStatus"];
export type VolumeView = components["schemas"]["VolumeView"];
export type Why = components["schemas"]["Why"];
export type $defs = Record<string, never>;
export type operations = Record<string, never>;
