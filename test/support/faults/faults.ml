type fault =
  | Close_reports_quota
  | Sync_fails
  | Disk_is_full
  | No_fallocate
  | No_shared_mappings
  | Cut_short_once_mapped
  | Stray_bus_error

external plant : fault -> unit = "faults_plant"
external syncs : unit -> int = "faults_syncs"
external forbid_execution : string -> unit = "faults_forbid_execution"
external fail_next_loads : int -> unit = "faults_fail_next_loads"
external describe_processor_by : string -> unit = "faults_describe_processor_by"
