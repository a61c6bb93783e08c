let () =
  Lexing.from_string "#install_printer Nx_array.pp;;"
  |> !Toploop.parse_toplevel_phrase
  |> Toploop.execute_phrase false Format.err_formatter
  |> ignore
