module K = Nx_array_kernel

let path name = Filename.concat Kit.scratch name

let write name contents =
  Out_channel.with_open_bin (path name) (fun out -> output_string out contents);
  path name

let attempt program arguments =
  let log = path "log" in
  Sys.command (Filename.quote_command program ~stdout:log ~stderr:log arguments)

let run program arguments =
  if attempt program arguments <> 0 then
    Check.fail "%s failed: %s" program (System.read (path "log"))

let language = [ "-x"; "clcpp"; "-cl-std=clc++2021"; "-cl-no-stdinc" ]

let is_available () =
  attempt "clang" (language @ [ "-fsyntax-only"; write "empty" "" ]) = 0

let options =
  lazy
    (run "uname" [ "-m" ];
     let is_x86 = Check.contains (System.read (path "log")) "x86" in
     run "clang" [ "-c"; "driver.c"; "-o"; path "driver.o" ];
     (path "driver.o" :: language)
     @ [
         "-Xclang";
         "-cl-ext=-all,+__opencl_c_generic_address_space,+cl_khr_fp16"
       ]
     @ [ "-Werror=unknown-attributes"; "-O1"; "-Iinclude"; "-pthread" ]
     @ if is_x86 then [ "-mfma"; "-mf16c" ] else [])

let replace part ~by text =
  let result = Buffer.create (String.length text) and n = String.length part in
  let rec from i =
    if i + n <= String.length text && String.sub text i n = part then (
      Buffer.add_string result by;
      from (i + n))
    else if i < String.length text then (
      Buffer.add_char result text.[i];
      from (i + 1))
  in
  from 0;
  Buffer.contents result

(* OpenCL takes a pointer with no address space, which Metal does not. *)
let check_pointers text =
  let is_pointer word =
    String.length word > 1 && word.[0] = '*'
    && not (String.contains "/=" word.[1])
  in
  let is_space word =
    List.mem word [ "device"; "NX_DEVICE"; "threadgroup"; "thread" ]
  in
  String.map (function '\n' | '(' | ',' -> ';' | c -> c) text
  |> String.split_on_char ';'
  |> List.iter @@ fun piece ->
     let words = String.split_on_char ' ' piece in
     if List.exists is_pointer words && not (List.exists is_space words) then
       Check.fail "a pointer has no address space: %s" piece

let attributes =
  [
    "thread_position_in_grid";
    "thread_position_in_threadgroup";
    "threadgroup_position_in_grid";
    "dispatch_threads_per_threadgroup";
    "threads_per_grid";
    "threadgroups_per_grid";
  ]

let index_of_attribute name =
  match List.find_index (( = ) name) attributes with
  | Some index -> index
  | None -> Check.fail "unknown attribute: %s" name

(* Each parameter of the entry, as its type and its attribute. *)
let signature text =
  String.split_on_char '\n' text
  |> List.filter_map @@ fun line ->
     Scanf.sscanf_opt line " %[^[][[%[^]]]]" @@ fun declaration attribute ->
     let words = String.split_on_char ' ' (String.trim declaration) in
     (String.concat " " (List.take (List.length words - 1) words), attribute)

let caller entry parameters =
  let argument (ty, attribute) =
    match Scanf.sscanf_opt attribute "buffer(%d)" Fun.id with
    | Some slot when String.starts_with ~prefix:"constant" ty ->
        Printf.sprintf "*(%s *)buffers[%d]" ty slot
    | Some slot -> Printf.sprintf "(%s *)buffers[%d]" ty slot
    | None ->
        let k = 3 * index_of_attribute attribute in
        Printf.sprintf "uint3{at[%d], at[%d], at[%d]}" k (k + 1) (k + 2)
  in
  Printf.sprintf
    "extern \"C\" void run_thread(const u64 *buffers, const u32 *at) {\n\
    \  %s(%s);\n\
     }\n"
    entry
    (String.concat ", " (List.map argument parameters))

let bytes_of a = Nx_array.Buffer.to_string (Nx_array.copy a).buffer
let scalar dtype x = bytes_of (Nx_array.full dtype [||] x)

(* An array of records comes as bytes, so its length needs their size. *)
let contents ~size_of_element ty (binding : K.binding) (argument : K.argument) =
  match (binding, argument, ty) with
  | Elements _, Array a, _ -> bytes_of a
  | Length _, Array a, "constant i64" ->
      let count = Nx_array.Layout.numel a.layout in
      let is_bytes = Nx_array.Dtype.equal a.dtype Uint8 in
      scalar Int64
        (Int64.of_int (if is_bytes then count / size_of_element () else count))
  | Value _, Int n, "constant i32" -> scalar Int32 (Int32.of_int n)
  | Value _, Int n, "constant i64" -> scalar Int64 (Int64.of_int n)
  | Value _, Float x, "constant f32" -> scalar Float32 x
  | Value _, Float x, "constant f16" -> scalar Float16 x
  | Value _, Bool truth, "constant bool" -> scalar Bool truth
  | _ -> Check.fail "a binding of type %s does not fit its argument" ty

(* Asks the compiler, whose assembly returns a constant only there. *)
let size_of text ty =
  let probe = Printf.sprintf "int size() { return sizeof(%s); }\n" ty in
  let source = write "size.clcpp" (text ^ probe) in
  run "clang"
    (List.tl (Lazy.force options) @ [ "-S"; "-emit-llvm"; source; "-o"; "-" ]);
  String.split_on_char '\n' (System.read (path "log"))
  |> List.find_map (fun line -> Scanf.sscanf_opt line " ret i32 %d" Fun.id)
  |> Option.get

let launch_edited edit kernel ~grid ?(group = [| 16 |]) arguments =
  let source = K.source Metal kernel in
  let text =
    replace "#pragma METAL fp contract" ~by:"#pragma clang fp contract" (edit source.text)
  in
  check_pointers text;
  let parameters = signature text and program = path "kernel" in
  let file = write "kernel.clcpp" (text ^ caller source.entry parameters) in
  run "clang" (Lazy.force options @ [ file; "-lm"; "-o"; program ]);
  let by_slot =
    List.concat_map (function K.Array _ as a -> [ a; a ] | x -> [ x ]) arguments
    |> List.combine source.bindings
  in
  let type_at slot =
    fst
      (List.find (fun (_, a) -> a = Printf.sprintf "buffer(%d)" slot)
         parameters)
  in
  let fill slot (binding, argument) =
    let size_of_element () = size_of text (type_at (slot - 1)) in
    write (string_of_int slot)
      (contents ~size_of_element (type_at slot) binding argument)
  in
  let files = List.mapi fill by_slot in
  let sizes given =
    List.init 3 (fun k ->
        string_of_int (if k < Array.length given then given.(k) else 1))
  in
  run program (sizes grid @ sizes group @ files);
  let read_back file : K.binding * K.argument -> unit = function
    | Elements _, Array dst ->
        let layout = Nx_array.Layout.contiguous (Nx_array.shape dst) in
        let buffer = Nx_array.Buffer.of_string (System.read file) in
        Nx_array.transfer ~src:(Nx_array.v dst.dtype layout buffer) ~dst
    | _ -> ()
  in
  List.iter2 read_back files by_slot

let launch = launch_edited Fun.id
