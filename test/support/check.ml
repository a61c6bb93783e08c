exception Failed of string

let tests = Queue.create ()
let test name f = Queue.add (name, f) tests
let fail format = Printf.ksprintf (fun why -> raise (Failed why)) format
let that claim holds = if not holds then fail "not true: %s" claim

let equal show ~expected actual =
  if compare expected actual <> 0 then
    fail "expected %s, got %s" (show expected) (show actual)

let show_array show values =
  "[|" ^ String.concat "; " (List.map show (Array.to_list values)) ^ "|]"

let int = equal string_of_int
let string = equal (Printf.sprintf "%S")
let ints = equal (show_array string_of_int)
let floats = equal (show_array (Printf.sprintf "%.17g"))

let same_floats ~expected actual =
  let show x = if Float.is_nan x then "nan" else Printf.sprintf "%h" x in
  int ~expected:(Array.length expected) (Array.length actual);
  expected
  |> Array.iteri @@ fun i x ->
     if show x <> show actual.(i) then
       fail "element %d is %s, not %s" i (show actual.(i)) (show x)

let unclaimed a = int ~expected:0 (Probe.claims (Nx_array.buffer a))

let contains text part =
  let length = String.length part in
  let rec from i =
    i + length <= String.length text
    && (String.sub text i length = part || from (i + 1))
  in
  from 0

let raises wanted message_of ?(saying = []) f =
  match f () with
  | _ -> fail "expected %s, but nothing was raised" wanted
  | exception exn -> (
      match message_of exn with
      | None -> fail "expected %s, got %s" wanted (Printexc.to_string exn)
      | Some message ->
          List.iter
            (fun part ->
              if not (contains message part) then
                fail "%S does not say %S" message part)
            saying)

let invalid ?saying f =
  raises "Invalid_argument" ?saying
    (function Invalid_argument message -> Some message | _ -> None)
    f

let refused ?saying wanted f =
  raises "Refused with another answer" ?saying
    (function
      | Nx_array.Refused { answer; message; _ } when answer = wanted ->
          Some message
      | _ -> None)
    f

let lost ?saying f =
  raises "Lost" ?saying (function Nx_array.Lost why -> Some why | _ -> None) f

let bad_file ?saying f =
  raises "Bad_file" ?saying
    (function
      | Nx_array.Bad_file { path; reason } -> Some (path ^ ": " ^ reason)
      | _ -> None)
    f

let sys_error ?saying f =
  raises "Sys_error" ?saying (function Sys_error why -> Some why | _ -> None) f

let failure ?saying f =
  raises "Failure" ?saying (function Failure why -> Some why | _ -> None) f

let rec remove path =
  if (Unix.lstat path).st_kind = S_DIR then (
    Array.iter (fun name -> remove (Filename.concat path name)) (Sys.readdir path);
    Sys.rmdir path)
  else Sys.remove path

let with_folder f =
  let folder = Filename.temp_dir "nx_array" "" in
  Fun.protect ~finally:(fun () -> remove folder) (fun () -> f folder)

let run () =
  Printexc.record_backtrace true;
  let wanted = if Array.length Sys.argv > 1 then Sys.argv.(1) else "" in
  let passed = ref 0 and failed = ref 0 in
  let run_one (name, f) =
    match f () with
    | () -> incr passed
    | exception exn ->
        let trace = Printexc.get_backtrace () in
        incr failed;
        Printf.printf "FAILED %s: %s\n%s%!" name
          (match exn with Failed why -> why | _ -> Printexc.to_string exn)
          trace
  in
  Queue.iter (fun t -> if contains (fst t) wanted then run_one t) tests;
  Printf.printf "%s: %d passed, %d failed\n%!"
    (Filename.remove_extension (Filename.basename Sys.executable_name))
    !passed !failed;
  exit (if !failed = 0 && !passed > 0 then 0 else 1)
