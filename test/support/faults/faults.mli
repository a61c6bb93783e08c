(** Stand-ins for file systems and machines that a test cannot have.

    Linking this library replaces a few functions of the C library, for the
    whole program. Each behaves as usual until it is told otherwise, which lasts
    until the process ends: use it in a child. *)

type fault =
  | Close_reports_quota  (** As NFS does, for a temporary file's lost writes. *)
  | Sync_fails
  | Disk_is_full  (** For [fallocate]. *)
  | No_fallocate
  | No_shared_mappings  (** As on some FUSE file systems. *)
  | Cut_short_once_mapped  (** A file is emptied just after it is mapped. *)
  | Stray_bus_error
      (** The first mapping is spared, and [SIGBUS] comes before each other. *)

val plant : fault -> unit

val syncs : unit -> int
(** [syncs ()] is how many times [fsync] has been called. *)

val forbid_execution : string -> unit
(** [forbid_execution folder] keeps libraries under [folder] from loading. *)

val fail_next_loads : int -> unit
(** [fail_next_loads n] keeps the next [n] libraries from loading. *)

val describe_processor_by : string -> unit
(** [describe_processor_by path] has that file read for [/proc/cpuinfo]. *)
