(** How files are loaded. [Nx_array] includes this module. *)

(** Each loaded array has a memory of its own, so freeing one spares the rest.
    A load first waits for the pending writes of the bytes that it reads or maps
    privately, and is [Lost] if one of those fails. *)
type load_mode =
  | Copy  (** Reads into fresh memory. *)
  | Map
      (** Maps the file read-only, with the risk that {!Buffer.map_file} states.
          What is misaligned or big-endian is copied. *)
  | Map_private  (** As [Map], but writable: writes never reach the file. *)
  | Open
      (** Leaves the data off the host, read-only. What is big-endian is copied
          to the host. *)
  | Open_in_place
      (** As [Open], but writes change the file. So data that would have to be
          converted is [Invalid_argument]. *)
