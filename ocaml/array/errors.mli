(** Answers and exceptions. [Nx_array] includes this module.

    Misuse is [Invalid_argument], the door's no is {!Refused}, failed device
    work is {!Lost}, a malformed file is {!Bad_file}, and the system's no is
    [Sys_error] or [Out_of_memory]. A panic in Rust is [Failure]. *)

(** What the door, or the kernel behind it, says. A C kernel returns one as
    [Val_int (code)]. *)
type answer =
  | Done
  | Declined  (** The kernel does not compute this case. *)
  | Wrong_dtype
  | Dead_buffer  (** Freed, donated, or past the end of its scope. *)
  | Off_host
  | Held_exclusive
  | Read_only
  | Repeated_elements  (** Two indices of an output may be one element. *)
  | Overlapping  (** An output shares a byte with another operand. *)
  | Shape_mismatch

exception Refused of { name : string; answer : answer; message : string }
(** The function [name] was refused. [message] starts with [name], and describes
    the operands. The door refuses before any write. But a stream passes the
    door for each chunk, and a kernel of your own may refuse after it has
    written. *)

exception Lost of string
(** Work that wrote these elements has failed, for the reason given. *)

exception Bad_file of { path : string; reason : string }
(** The file is malformed, truncated or of another format. *)
