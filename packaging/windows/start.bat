@echo off
rem Put in your pool's address and your wallet, save this file, and double-click it.
rem docs\kawpow.md lists the coins.
set ALGO=kawpow
set POOL=
set WALLET=
set WORKER=%COMPUTERNAME%

if "%POOL%"=="" goto unset
if "%WALLET%"=="" goto unset
"%~dp0orecart.exe" mine -a "%ALGO%" -o "%POOL%" -u "%WALLET%" -w "%WORKER%" %*
goto end

:unset
echo Open start.bat in Notepad, and fill in POOL, such as pool.example:4444, and WALLET.

:end
pause
